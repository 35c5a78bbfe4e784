package sanitize

import "unicode"

// Kind classifies a character that is not plain text.
type Kind uint8

// The kinds.
const (
	plain Kind = iota
	ZeroWidth
	Bidi
	Tag
	SoftHyphen
	Variation
	Control
	Escape
	oddSpace
	oddLineEnd
	invalid
)

func (k Kind) String() string {
	return [...]string{
		"text", "zero-width characters", "bidi controls", "tag characters", "soft hyphens", "variation selectors",
		"control characters",
		"terminal escapes", "odd spaces", "odd line ends", "invalid UTF-8",
	}[k]
}

const (
	nonJoiner  = 0x200C
	joiner     = 0x200D
	textStyle  = 0xFE0E
	emojiStyle = 0xFE0F
	keycap     = 0x20E3
	blackFlag  = 0x1F3F4
	firstTag   = 0xE0000
)

// span is a range of characters of one kind.
type span struct {
	first, last rune
	kind        Kind
}

// spans holds Unicode's default ignorable code points, the controls, and the other spaces, in order.
var spans = []span{
	{0x00, 0x08, Control}, {0x0B, 0x0D, oddLineEnd}, {0x0E, 0x1F, Control}, {0x7F, 0x84, Control},
	{0x85, 0x85, oddLineEnd}, {0x86, 0x9F, Control},
	{0xA0, 0xA0, oddSpace}, {0xAD, 0xAD, SoftHyphen}, {0x34F, 0x34F, ZeroWidth}, {0x61C, 0x61C, Bidi},
	{0x115F, 0x1160, ZeroWidth}, {0x1680, 0x1680, oddSpace}, {0x17B4, 0x17B5, ZeroWidth},
	{0x180B, 0x180D, Variation}, {0x180E, 0x180E, ZeroWidth}, {0x180F, 0x180F, Variation},
	{0x2000, 0x200A, oddSpace}, {0x200B, 0x200D, ZeroWidth}, {0x200E, 0x200F, Bidi}, {0x2028, 0x2029, oddLineEnd},
	{0x202A, 0x202E, Bidi},
	{0x202F, 0x202F, oddSpace}, {0x205F, 0x205F, oddSpace}, {0x2060, 0x2065, ZeroWidth}, {0x2066, 0x206F, Bidi},
	{0x2800, 0x2800, oddSpace},
	{0x3000, 0x3000, oddSpace}, {0x3164, 0x3164, ZeroWidth},
	{0xFE00, 0xFE0F, Variation}, {0xFEFF, 0xFEFF, ZeroWidth}, {0xFFA0, 0xFFA0, ZeroWidth}, {0xFFF0, 0xFFFB, ZeroWidth},
	{0x1BCA0, 0x1BCA3, ZeroWidth}, {0x1D173, 0x1D17A, ZeroWidth},
	{0xE0000, 0xE00FF, Tag}, {0xE0100, 0xE01EF, Variation}, {0xE01F0, 0xE0FFF, Tag},
}

func kindIn(list []span, r rune) Kind {
	for low, high := 0, len(list); low < high; {
		switch middle := (low + high) / 2; {
		case r < list[middle].first:
			high = middle
		case r > list[middle].last:
			low = middle + 1
		default:
			return list[middle].kind
		}
	}
	return plain
}

// pictographs is Unicode's Extended_Pictographic below the emoji blocks, with its small gaps closed.
var pictographs = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0xA9, Hi: 0xAE, Stride: 5}, {Lo: 0x203C, Hi: 0x2049, Stride: 13}, {Lo: 0x2122, Hi: 0x2139, Stride: 23},
		{Lo: 0x2194, Hi: 0x21AA, Stride: 1},
		{Lo: 0x231A, Hi: 0x2328, Stride: 1}, {Lo: 0x23CF, Hi: 0x23FA, Stride: 1}, {Lo: 0x24C2, Hi: 0x24C2, Stride: 1},
		{Lo: 0x25AA, Hi: 0x27BF, Stride: 1},
		{Lo: 0x2934, Hi: 0x2935, Stride: 1}, {Lo: 0x2B05, Hi: 0x2B55, Stride: 1},
		{Lo: 0x3030, Hi: 0x303D, Stride: 13}, {Lo: 0x3297, Hi: 0x3299, Stride: 2},
	},
	LatinOffset: 1,
}

func isPictograph(r rune) bool { return (r >= 0x1F000 && r <= 0x1FAFF) || unicode.Is(pictographs, r) }

// usesJoiners reports whether a character is a letter or a mark in a script that needs joiners: Arabic, Syriac, N'Ko,
// the scripts of India and Sri Lanka, Myanmar and Khmer.
func usesJoiners(r rune) bool {
	if (r >= 0x620 && r <= 0x65F) || (r >= 0x66E && r <= 0x6D3) {
		return true // Arabic's common letters, with no search
	}
	inScript := (r >= 0x600 && r <= 0xDFF) || (r >= 0x1000 && r <= 0x109F) || (r >= 0x1780 && r <= 0x17FF) ||
		(r >= 0xFB50 && r <= 0xFDFF) || (r >= 0xFE70 && r <= 0xFEFC)
	return inScript && (unicode.IsLetter(r) || unicode.IsMark(r)) && kindIn(spans, r) == plain
}

// flags are the tag sequences of the only three flags that fonts draw. Any other tags could spell a message.
var flags = []string{
	"\U000E0067\U000E0062\U000E0065\U000E006E\U000E0067\U000E007F", // England
	"\U000E0067\U000E0062\U000E0073\U000E0063\U000E0074\U000E007F", // Scotland
	"\U000E0067\U000E0062\U000E0077\U000E006C\U000E0073\U000E007F", // Wales
}
