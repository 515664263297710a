fn main() -> std::process::ExitCode {
    signalbox::main()
}
