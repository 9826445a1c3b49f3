"""The process that runs one part of a report. Its arguments are PART SETTINGS FILE.

Rows go to the file, since drivers may print to the standard output.
"""

import json
import sys

from vkops.diagnostics.report.parts import PARTS, ReportSettings
from vkops.errors import Error

name, settings, path = sys.argv[1:4]
with open(path, "w", encoding="utf-8") as file:
    try:
        for row in PARTS[name].rows(ReportSettings(**json.loads(settings))):
            print(json.dumps(row), file=file, flush=True)
    except Error as error:
        sys.exit(str(error))
