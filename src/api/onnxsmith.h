// The C++ API. It is installed above the layers' folders.
#pragma once

#include "api/bench.h"
#include "api/edit.h"
#include "api/export.h"
#include "api/inspect.h"
#include "api/json.h"
#include "api/optimize.h"
#include "api/quantize.h"
#include "api/run.h"
#include "api/verify.h"
#include "base/error.h"
#include "base/version.h"
