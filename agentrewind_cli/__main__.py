from agentrewind_cli.main import main

main()
