# Copy to .github/workflows/agent-tests.yml. It needs no secrets: every answer comes from the committed .rewind folder.
name: Agent tests
on: [push, pull_request]
permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # A replay takes the earlier content of the files that it changes from git's history.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install agentrewind and your agent's dependencies
        run: pip install agentrewind-cli -r requirements.txt
      - name: Install the sandbox
        run: |
          sudo apt-get update && sudo apt-get install --yes bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: agentrewind verify --shard ${{ matrix.shard }}/2 --junit junit.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: junit-${{ matrix.shard }}
          path: junit.xml
