"""Small things that know nothing of vkops."""
