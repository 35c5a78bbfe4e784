package seccomp

import "golang.org/x/sys/unix"

// Numbers of ioctl requests. A file's owner can change it by a file system's ioctls, even on a read-only descriptor.
const (
	requestKind, requestWrites = 0xff00, 0x40000000
	mapExtents                 = 0xc020660b
	setEncryption              = 0x800c6613
	migrateExtents             = 0x6609
	// These name the process that gets a socket's signals.
	setOwner, setGroup = 0x8901, 0x8902
)

// noNamespaceRules refuse what namespaces and mounts would have confined, and what the guard cannot judge.
func noNamespaceRules(confinesSignals bool) []rule {
	const ofProcess = 1 // for ioprio_set
	changesFile := condition{arg: 1, mask: requestWrites | requestKind}
	for _, kind := range []uint32{'f', 'v', 'X', 0x94, 0xf5, 0xbc} { // any, ext4, XFS, btrfs, F2FS, bcachefs
		changesFile.oneOf = append(changesFile.oneOf, requestWrites|kind<<8)
	}
	rules := []rule{
		refuse(unix.SYS_IOCTL, unix.EPERM, changesFile, isNot(1, mapExtents, unix.FICLONE, unix.FICLONERANGE)),
		refuse(unix.SYS_IOCTL, unix.EPERM, is(1, setEncryption, migrateExtents)),
		// TCP Fast Open connects without a connect call.
		refuse(unix.SYS_SENDTO, unix.EOPNOTSUPP, hasAny(3, unix.MSG_FASTOPEN)),
		refuse(unix.SYS_SENDMSG, unix.EOPNOTSUPP, hasAny(2, unix.MSG_FASTOPEN)),
		refuse(unix.SYS_SENDMMSG, unix.EOPNOTSUPP, hasAny(3, unix.MSG_FASTOPEN)),
		// These could take a packet off the loopback.
		refuse(unix.SYS_SETSOCKOPT, unix.EPERM, is(1, unix.SOL_SOCKET),
			is(2, unix.SO_BINDTODEVICE, unix.SO_BINDTOIFINDEX)),
		refuse(unix.SYS_SETSOCKOPT, unix.EPERM, is(1, unix.IPPROTO_IP),
			is(2, unix.IP_OPTIONS, unix.IP_ADD_MEMBERSHIP, unix.IP_ADD_SOURCE_MEMBERSHIP,
				unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP)),
		refuse(unix.SYS_SETSOCKOPT, unix.EPERM, is(1, unix.IPPROTO_IPV6),
			is(2, unix.IPV6_RTHDR, unix.IPV6_2292PKTOPTIONS, unix.IPV6_JOIN_GROUP,
				unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP)),
		// The C library looks up no name unless this succeeds, and it would fail on the stand-in for a UDP socket.
		ignore(unix.SYS_SETSOCKOPT, is(1, unix.IPPROTO_IP), is(2, unix.IP_RECVERR)),
		refuse(unix.SYS_SETPRIORITY, unix.EPERM, isNot(0, unix.PRIO_PROCESS)),
		refuse(unix.SYS_IOPRIO_SET, unix.EPERM, isNot(0, ofProcess)),
		refuse(unix.SYS_MQ_OPEN, unix.ENOSYS),
		refuse(unix.SYS_MQ_UNLINK, unix.ENOSYS),
	}
	if confinesSignals {
		return rules
	}
	// Another thread could swap the target of these.
	return append(rules,
		refuse(unix.SYS_PIDFD_SEND_SIGNAL, unix.ENOSYS),
		refuse(unix.SYS_FCNTL, unix.EINVAL, is(1, unix.F_SETOWN_EX)),
		refuse(unix.SYS_IOCTL, unix.EPERM, is(1, setOwner, setGroup)))
}
