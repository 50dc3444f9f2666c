"""One run from start to end: plan it, start the gateway and the program, and judge the outcome."""
