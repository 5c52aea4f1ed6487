name: Latest runtimes

# The runtimes change weekly, and some of what we rely on is undocumented. This tells us before users do.
on:
  schedule:
    - cron: '23 5 * * *'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  live:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: rustup update stable --no-self-update
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq tmux iproute2 bubblewrap socat
      # The tests take the network away with a user namespace.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: npm ci
      - run: npm run test:live -- --latest
        env:
          SCREENS: 1
