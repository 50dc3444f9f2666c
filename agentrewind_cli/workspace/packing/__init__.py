"""A workspace's content on its way into a bundle, and out of one."""
