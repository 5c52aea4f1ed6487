fn main() -> std::process::ExitCode {
    agent_mail::main()
}
