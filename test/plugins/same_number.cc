// Its settings are all that matters.
#include "lamina/plugin.h"
