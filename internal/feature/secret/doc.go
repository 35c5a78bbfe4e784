// Package secret stores secrets, takes known ones out of a stream, finds
// unknown ones, and makes the copy of a .env file that a command sees.
package secret
