"""Small utilities that know nothing of the rest of vkops."""
