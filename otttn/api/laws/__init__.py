"""OpenTURNS distributions, as the numerical layers need them, and checks of a sample against one."""
