// Package cordon runs commands in a sandbox: they can change only the
// workspace, read only what ordinary work needs, and reach only the hosts
// that the policy names. It is shaped like os/exec.
//
// The sandbox's first process is the calling program itself, started again
// and taken over while its packages initialise. No call from main or TestMain
// is needed. Packages that initialise before this one do so a second time in
// that process, with no environment and before the walls are up, so their init
// functions must not act on the world or depend on variables.
package cordon
