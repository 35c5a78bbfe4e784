package seccomp

import "golang.org/x/sys/unix"

// Requests of file systems. All that matter to a file's owner work through a read-only descriptor.
const (
	requestKind, requestWrites = 0xff00, 0x40000000
	mapExtents                 = 0xc020660b
	setEncryption              = 0x800c6613
	migrateExtents             = 0x6609
	// These name the process that gets a socket's signals.
	setOwner, setGroup = 0x8901, 0x8902
)

// hostRules close what only namespaces and mounts would, and the guard cannot judge.
func hostRules(confinesSignals bool) []refusal {
	const ofProcess = 1 // for ioprio_set
	changesFile := condition{arg: 1, mask: requestWrites | requestKind}
	for _, kind := range []uint32{'f', 'v', 'X', 0x94, 0xf5, 0xbc} { // any, ext4, XFS, btrfs, F2FS, bcachefs
		changesFile.oneOf = append(changesFile.oneOf, requestWrites|kind<<8)
	}
	rules := []refusal{
		{unix.SYS_IOCTL, unix.EPERM, []condition{changesFile, isNot(1, mapExtents, unix.FICLONE, unix.FICLONERANGE)}},
		{unix.SYS_IOCTL, unix.EPERM, []condition{is(1, setEncryption, migrateExtents)}},
		// TCP Fast Open connects with no connect.
		{unix.SYS_SENDTO, unix.EOPNOTSUPP, []condition{hasAny(3, unix.MSG_FASTOPEN)}},
		{unix.SYS_SENDMSG, unix.EOPNOTSUPP, []condition{hasAny(2, unix.MSG_FASTOPEN)}},
		{unix.SYS_SENDMMSG, unix.EOPNOTSUPP, []condition{hasAny(3, unix.MSG_FASTOPEN)}},
		// These could take a packet off the loopback.
		{unix.SYS_SETSOCKOPT, unix.EPERM, []condition{is(1, unix.SOL_SOCKET), is(2, unix.SO_BINDTODEVICE, unix.SO_BINDTOIFINDEX)}},
		{unix.SYS_SETSOCKOPT, unix.EPERM, []condition{is(1, unix.IPPROTO_IP), is(2, unix.IP_OPTIONS, unix.IP_ADD_MEMBERSHIP, unix.IP_ADD_SOURCE_MEMBERSHIP, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP)}},
		{unix.SYS_SETSOCKOPT, unix.EPERM, []condition{is(1, unix.IPPROTO_IPV6), is(2, unix.IPV6_RTHDR, unix.IPV6_2292PKTOPTIONS, unix.IPV6_JOIN_GROUP, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP)}},
		// The C library looks up no name unless its socket takes this, and what stands in for UDP would not.
		{call: unix.SYS_SETSOCKOPT, when: []condition{is(1, unix.IPPROTO_IP), is(2, unix.IP_RECVERR)}},
		{unix.SYS_SETPRIORITY, unix.EPERM, []condition{isNot(0, unix.PRIO_PROCESS)}},
		{unix.SYS_IOPRIO_SET, unix.EPERM, []condition{isNot(0, ofProcess)}},
		{call: unix.SYS_MQ_OPEN, errno: unix.ENOSYS},
		{call: unix.SYS_MQ_UNLINK, errno: unix.ENOSYS},
	}
	if confinesSignals {
		return rules
	}
	// Another thread could swap the target of these.
	return append(rules,
		refusal{call: unix.SYS_PIDFD_SEND_SIGNAL, errno: unix.ENOSYS},
		refusal{unix.SYS_FCNTL, unix.EINVAL, []condition{is(1, unix.F_SETOWN_EX)}},
		refusal{unix.SYS_IOCTL, unix.EPERM, []condition{is(1, setOwner, setGroup)}})
}
