"""`python -m codegen` compiles the shaders in place."""

import sys

from codegen.build import CACHE, OUTPUT, build
from codegen.glslang import ShaderError

try:
    count = build(cache=CACHE)
except ShaderError as error:
    sys.exit(str(error))
print(f"Compiled {count} modules into {OUTPUT}" if count else "The shaders are up to date")
