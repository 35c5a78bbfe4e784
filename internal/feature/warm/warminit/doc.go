// Package warminit is the init of a warm sandbox, which starts many commands behind the same walls. Each message on
// the link carries the number of the command that it is about. It must not import net. Start with Serve.
package warminit
