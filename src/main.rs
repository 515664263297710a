/// Under a busy stream, the system's allocator takes a quarter of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // SQLite's count of its memory takes one lock, across all threads, for each allocation.
    // SAFETY: no other thread exists yet, and this option takes one int.
    unsafe { rusqlite::ffi::sqlite3_config(rusqlite::ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
    // SQLite's connections move between threads, and glibc would keep the most that each thread
    // ever held in an arena of its own, so a long shift's memory would creep up.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        const M_ARENA_MAX: std::ffi::c_int = -8;
        unsafe extern "C" {
            safe fn mallopt(option: std::ffi::c_int, value: std::ffi::c_int) -> std::ffi::c_int;
        }
        mallopt(M_ARENA_MAX, 1);
    }
    signalbox::main()
}
