module github.com/cordon/cordon

go 1.26.0

require (
	github.com/bmatcuk/doublestar/v4 v4.10.7
	github.com/pelletier/go-toml/v2 v2.4.3
	github.com/tailscale/hujson v0.0.0-20260727124030-b80ff77dac4f
	golang.org/x/net v0.64.0
)

require golang.org/x/text v0.44.0 // indirect
