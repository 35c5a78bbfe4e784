// Package watchdog enforces memory and process limits by sampling /proc, where no cgroup does. It runs in init, and
// so must not import net. Start with Start.
package watchdog
