// Package link is the protocol between the supervisor and init. It runs over a Unix socket pair, and carries messages
// and descriptors. Both ends are the same binary, so the protocol has no versions.
//
// An ordinary run goes like this:
//
//	supervisor          init
//	Build (Walls)   ->         init makes the mounts
//	                <-  Listening, once for each socket that the gateway is to serve
//	Exec (Command)  ->         init starts the command, confined
//	                <-  Started, or Failed
//	Signal...       <>  Refused, Changed, Limited, Stopped, while the command runs
//	                <-  Exited
//
// The supervisor must distrust whatever it receives, and init ends everything when the link closes.
//
// Start with message.go, which lists the kinds of message. walls.go, command.go and guard.go hold what the supervisor
// asks for, and report.go what init answers. ask.go is for a guard that cannot reach the state directory. conn.go and
// codec.go are the transport.
package link
