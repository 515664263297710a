/// Under a busy stream, the system's allocator takes a quarter of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // SQLite's count of its memory takes one lock, across all threads, for each allocation.
    // SAFETY: no other thread exists yet, and this option takes one int.
    unsafe { rusqlite::ffi::sqlite3_config(rusqlite::ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
    signalbox::main()
}
