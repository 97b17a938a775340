#include "saving/hosts.h"
