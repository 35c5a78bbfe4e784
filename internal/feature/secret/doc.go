// Package secret does four jobs, each with files of its own:
//
//   - It stores secrets, encrypted: store.go and key.go.
//   - It replaces known values in text or a stream, in any usual encoding: replace.go, stream.go and encoding.go.
//   - It finds unknown tokens by their shape: scan.go, tokens.go, decode.go and filter.go.
//   - It makes the copy of a .env file that a command sees: dotenv.go and looks.go.
package secret
