#include "baton/base.h"

const char *baton_version(void)
{
    return BATON_VERSION;
}
