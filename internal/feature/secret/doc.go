// Package secret does four jobs, each with files of its own:
//
//   - It stores secrets, encrypted: store.go and key.go.
//   - It replaces known values in text or a stream, in any usual encoding: replace.go, stream.go and encoding.go.
//   - It finds unknown tokens by their shape: scan.go, tokens.go, decode.go and filter.go.
//   - It judges whether a name or a value is that of a secret: looks.go and value.go.
package secret
