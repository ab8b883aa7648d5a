# Put this in .github/workflows of the notes' repository, and make its check a required one.
# Set the variable HARDWON_SOURCE to what pip should install, such as a git URL at one commit.
name: Check the notes

# With this event, the workflow and the checkout are the base branch's, and not the request's.
on:
  pull_request_target:
    branches: [main]

permissions:
  contents: read
  pull-requests: write

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          ref: main
          fetch-depth: 0
      - name: Install hardwon
        env:
          SOURCE: ${{ vars.HARDWON_SOURCE }}
        run: pipx install "$SOURCE"
      - name: Guard the request, and comment on clashes
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        # The request is fetched, and never checked out. To find contradictions, add --judge.
        run: |
          git fetch --no-tags origin "refs/pull/$NUMBER/head"
          hardwon --store . requests check "$COMMIT" --comment "$NUMBER"
