# sh run.sh start|event|wait
# Runs the hook with the agent-mail on PATH. That may be missing, or be the Python tool, which exits with 2.
# Claude Code takes 2 as an order to block a prompt, or to start a turn, so only our own waiter may give it.
export AGENT_MAIL_PLUGIN=1
# The Python tool has `describe`, but no `who`.
is_usable() { agent-mail describe who </dev/null >/dev/null 2>&1; }
case $1 in
  start)
    is_usable && exec agent-mail hook claude
    echo "The agent-mail plugin needs the agent-mail command, but PATH has $(command -v agent-mail || echo none), which cannot run its hooks. Install the command as its README says, put it first on PATH, and restart Claude Code." >&2
    exit 1
    ;;
  # Cursor can run these hooks too, and blocks a tool if one exits with 0 and gives no verdict.
  event) agent-mail hook claude || [ -z "$CURSOR_VERSION" ] ;;
  wait)
    is_usable || exit 0
    exec agent-mail hook claude --wait
    ;;
esac
