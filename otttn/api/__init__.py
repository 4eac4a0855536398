"""The OpenTURNS face of the package."""
