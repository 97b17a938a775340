/* The whole API. A build with -Druntime=false has only its first part. */
#ifndef BATON_BATON_H
#define BATON_BATON_H

#include "baton/base.h"

#if !defined(BATON_PLANNER_ONLY) && __has_include("baton/team.h")
#include "baton/data.h"
#include "baton/optimizer.h"
#include "baton/team.h"
#endif

#endif
