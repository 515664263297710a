//! A seccomp filter for what Landlock leaves open: sockets other than outgoing TCP, leaving the process
//! group, and changing what the system knows about a file.

use std::ffi::{c_int, c_ulong};
use std::io;

use rustix::io::Errno;

struct Numbers {
    architecture: u32,
    socket: u32,
    socketpair: u32,
    /// `sendto`, `sendmsg` and `sendmmsg`, each with the position of its flags.
    senders: [(u32, u32); 3],
    connect: u32,
    bind: u32,
    listen: u32,
    /// `setsid`, `setpgid`, `keyctl`, and `io_uring_setup`, whose rings would get round this filter.
    refused: [u32; 4],
    ioctl: u32,
    /// The calls that set a file's mode, owner, times or extended attributes.
    set_metadata: &'static [u32],
}

/// `fchmodat2`, `setxattrat`, `removexattrat` and `file_setattr`, which are the same on every processor.
const NEWER_SET_METADATA: [u32; 4] = [452, 463, 466, 469];
/// `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`, as `chattr` uses them.
const SET_FLAGS: [u32; 2] = [0x4008_6602, 0x401c_5820];

const NUMBERS: Option<Numbers> = if cfg!(all(target_arch = "x86_64", target_pointer_width = "64")) {
    Some(Numbers {
        architecture: 0xc000_003e,
        socket: 41,
        socketpair: 53,
        senders: [(44, 3), (46, 2), (307, 3)],
        connect: 42,
        bind: 49,
        listen: 50,
        refused: [112, 109, 250, 425],
        ioctl: 16,
        set_metadata: &[
            90, 91, 92, 93, 94, 132, 188, 189, 190, 197, 198, 199, 235, 260, 261, 268, 280,
        ],
    })
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(Numbers {
        architecture: 0xc000_00b7,
        socket: 198,
        socketpair: 199,
        senders: [(206, 3), (211, 2), (269, 3)],
        connect: 203,
        bind: 200,
        listen: 201,
        refused: [157, 154, 219, 425],
        ioctl: 29,
        set_metadata: &[5, 6, 7, 14, 15, 16, 52, 53, 54, 55, 88],
    })
} else {
    None
};

const AF_UNIX: u32 = 1;
const AF_INET: u32 = 2;
const SOCK_STREAM: u32 = 1;
const SOCK_SEQPACKET: u32 = 5;
const SOCK_TYPE_MASK: u32 = 0xf;
const IPPROTO_TCP: u32 = 6;
const MSG_FASTOPEN: u32 = 0x2000_0000;
const X32_SYSCALL_BIT: u32 = 0x4000_0000;
const WHOLE: u32 = u32::MAX;

// Offsets in the kernel's `seccomp_data`.
const CALL: u32 = 0;
const ARCHITECTURE: u32 = 4;
const fn argument(position: u32) -> u32 {
    16 + 8 * position
}

/// The kernel's `sock_filter`: an opcode, how far to skip if true and if false, and an operand.
#[repr(C)]
#[derive(Clone, Copy)]
struct Instruction(u16, u8, u8, u32);

const LOAD: u16 = 0x20;
const AND: u16 = 0x54;
const IF_EQUAL: u16 = 0x15;
const RETURN: u16 = 0x06;
const ALLOW: Instruction = Instruction(RETURN, 0, 0, 0x7fff_0000);
/// The call is not made, and answers with error number 0, which is success.
const IGNORE: Instruction = Instruction(RETURN, 0, 0, 0x0005_0000);
const REFUSE: Instruction =
    Instruction(RETURN, 0, 0, 0x0005_0000 | Errno::ACCESS.raw_os_error().unsigned_abs());

/// The kernel's `sock_fprog`.
#[repr(C)]
struct Program(u16, *const Instruction);

pub struct Filter(Vec<Instruction>);

impl Filter {
    pub fn is_available() -> bool {
        // A kernel that takes filters gets as far as finding that there is none to read.
        let probe = || {
            set_filter(None).is_err_and(|error| Errno::from_io_error(&error) == Some(Errno::FAULT))
        };
        NUMBERS.is_some() && probe()
    }

    /// None on a processor whose system calls are not listed here.
    pub fn new(may_connect: bool) -> Option<Self> {
        let numbers = NUMBERS?;
        let mut code = [
            require(ARCHITECTURE, WHOLE, &[numbers.architecture]),
            require(CALL, X32_SYSCALL_BIT, &[0]),
        ]
        .concat();
        let tcp = [
            require(argument(0), WHOLE, &[AF_INET]),
            require(argument(1), SOCK_TYPE_MASK, &[SOCK_STREAM]),
            require(argument(2), WHOLE, &[0, IPPROTO_TCP]),
        ];
        if may_connect {
            code.extend(on_call(numbers.socket, tcp.concat()));
            code.extend(on_call(numbers.listen, vec![REFUSE]));
        } else {
            // LibreOffice does not start unless it can listen on a Unix socket. It gets one that
            // is never given an address and cannot connect, so nothing passes through it.
            let unix = [
                require(argument(0), WHOLE, &[AF_UNIX]),
                require(argument(1), SOCK_TYPE_MASK, &[SOCK_STREAM]),
            ];
            code.extend(on_call(numbers.socket, unix.concat()));
            code.extend(on_call(numbers.connect, vec![REFUSE]));
            code.extend(on_call(numbers.bind, vec![IGNORE]));
            code.extend(on_call(numbers.listen, vec![IGNORE]));
        }
        // Event loops need a connected pair. One of datagram sockets could be aimed elsewhere.
        let pair = [
            require(argument(0), WHOLE, &[AF_UNIX]),
            require(argument(1), SOCK_TYPE_MASK, &[SOCK_STREAM, SOCK_SEQPACKET]),
        ];
        code.extend(on_call(numbers.socketpair, pair.concat()));
        // TCP Fast Open connects without the `connect` that Landlock judges.
        for (call, flags) in numbers.senders {
            code.extend(on_call(call, require(argument(flags), MSG_FASTOPEN, &[0])));
        }
        code.extend(numbers.refused.into_iter().flat_map(|call| on_call(call, vec![REFUSE])));
        // A filter sees no paths. To refuse these would break each copy into the scratch folder.
        let set_metadata = numbers.set_metadata.iter().chain(&NEWER_SET_METADATA);
        code.extend(set_metadata.flat_map(|call| on_call(*call, vec![IGNORE])));
        let set_flags = SET_FLAGS.map(|request| {
            [Instruction(LOAD, 0, 0, argument(1)), Instruction(IF_EQUAL, 0, 1, request), IGNORE]
        });
        code.extend(on_call(numbers.ioctl, set_flags.concat()));
        code.push(ALLOW);
        Some(Self(code))
    }

    pub fn install(&self) -> io::Result<()> {
        set_filter(Some(&Program(self.0.len() as u16, self.0.as_ptr())))
    }
}

/// Refuses the call unless the masked word at `offset` is among `allowed`.
fn require(offset: u32, mask: u32, allowed: &[u32]) -> Vec<Instruction> {
    let tests = allowed.iter().zip((1..=allowed.len() as u8).rev());
    let tests = tests.map(|(value, past_refusal)| Instruction(IF_EQUAL, past_refusal, 0, *value));
    [Instruction(LOAD, 0, 0, offset), Instruction(AND, 0, 0, mask)]
        .into_iter()
        .chain(tests)
        .chain([REFUSE])
        .collect()
}

/// Allows `call` if it gets through `checks`. Other calls skip them.
fn on_call(call: u32, checks: Vec<Instruction>) -> Vec<Instruction> {
    let head =
        vec![Instruction(LOAD, 0, 0, CALL), Instruction(IF_EQUAL, 0, checks.len() as u8 + 1, call)];
    [head, checks, vec![ALLOW]].concat()
}

fn set_filter(program: Option<&Program>) -> io::Result<()> {
    unsafe extern "C" {
        fn prctl(option: c_int, ...) -> c_int;
    }
    const PR_SET_SECCOMP: c_int = 22;
    const SECCOMP_MODE_FILTER: c_ulong = 2;
    let program = program.map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the kernel only copies from the pointer, and checks it first.
    let status =
        unsafe { prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program, 0 as c_ulong, 0 as c_ulong) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
