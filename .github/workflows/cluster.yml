name: NATS clusters

# A cluster's elections have no bound, and can outlast a test on a busy machine. So these tests hold up no change.
on:
  schedule:
    - cron: '41 5 * * *'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  cluster:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - run: rustup update stable --no-self-update
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq nats-server
      - run: npm ci
      - run: npm run build && cargo build --locked --example sql
      - run: npm ci --ignore-scripts --prefix __test__/peers
      - run: npm run test:cluster
