// Package subreaper is for an init that is not PID 1. With no PID namespace to hold the command's processes, such an
// init adopts their orphans, and finds them all by following its children.
package subreaper
