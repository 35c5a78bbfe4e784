// Package hostfs opens paths that a sandboxed command or a cloned repository may have shaped. Host code uses no other
// way to reach such a path, and the linter holds it to that.
//
// A hostile path can be a link to a secret, a FIFO that blocks its reader, a huge file, or a folder that is swapped for
// a link between a check and its use. So the work has two steps:
//
//   - Resolve follows a path to its "real path", which holds no link, and lists the links on the way. The caller judges
//     the real path.
//   - At, With, MakeDir and OpenOutput open a real path, and fail if a link has been swapped in since. At and With
//     give an Entry: a name in an open folder.
//
// ReadFile and ReadBeneath read only regular files, up to a limit. WriteState replaces a file atomically.
package hostfs
