from vkops.errors import *
