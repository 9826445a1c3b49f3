import sys

from vkops.cli import main

sys.exit(main())
