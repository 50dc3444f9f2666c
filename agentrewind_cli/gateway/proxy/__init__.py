"""The gateway as the program's HTTP proxy: it intercepts the listed hosts, and tunnels or refuses the others."""
