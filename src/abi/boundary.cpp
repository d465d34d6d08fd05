#include "abi/boundary.h"
