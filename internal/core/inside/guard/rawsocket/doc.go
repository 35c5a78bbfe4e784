// Package rawsocket handles socket addresses as the kernel takes them, and sockets by their descriptors. The write
// guard uses it in place of package net, which init must not import. Start at Address.
package rawsocket
