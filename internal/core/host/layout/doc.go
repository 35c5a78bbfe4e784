// Package layout makes the plan: which of the host's paths a command sees, with what access, and which variables it
// gets. It only reads the host, but for the cache of package search.
//
// Start at New, in plan.go, which lists the steps in order:
//
//   - private.go: what exists only in the sandbox, such as /tmp.
//   - grant.go: what is visible or writable. toolchain.go and macos.go find the default grants.
//   - home.go: the private home. tools.go shows in it what tooltable.go lists, copy-on-write where overlay.go can, and
//     toolsettings.go copies their settings.
//   - restrict.go: what is hidden or read-only within a grant.
//   - credentials.go: the masks on credential files. scope.go says where those are searched for, survey.go searches,
//     and inspect.go judges each file.
//   - rules.go: the rules that package protect judges writes by.
//   - gitsettings.go, network.go, env.go and secrets.go: the files and variables that programs need.
//   - gitcarry.go: the copy of the user's git config. gitnamed.go, githooks.go and gitsigning.go bring what it names.
//   - ambient.go: the variables that pass by default. roots.go and java.go: root certificates. gpu.go: GPUs.
//   - mounts.go: all of that as a list of mounts, which shape.go fits to the backend.
//
// access.go answers questions about a finished plan, and outdated.go says when a warm sandbox needs a new one.
package layout
