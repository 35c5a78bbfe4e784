// Package notify receives and answers the system calls that a seccomp filter hands over; see seccomp_unotify(2).
// It is the write guard's mechanism, and holds no policy.
//
// Start at Call, which is the call being served. Caller reads from the thread that made the call.
package notify
