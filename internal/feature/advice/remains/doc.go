// Package remains runs in init, and finds what a command has left that will not reach the host: processes that are
// about to be killed, and files beside the workspace that lie in a private folder. Start at Watch.
package remains
