package link

// Question is what an Ask message wants of the supervisor.
type Question int64

// The questions. Those on a file are the methods of journal.Files.
const (
	// AskLock takes the workspace's lock. The answer's text changes whenever the held writes or the memory do.
	AskLock Question = iota + 1
	// AskUnlock has no answer.
	AskUnlock
	// AskPart has no answer. Its text goes before that of the next question, which is too long for one message.
	AskPart
	AskStamp
	AskList
	AskRead
	AskAppend
	AskReplace
	AskRemove
	AskJoin
	// AskLeave has any text if the run is done with the file.
	AskLeave
	// Every guard may ask the last two. AskWrite has a new version of the disguised file at a real path.
	AskWrite
	// AskGroup has the number of a group for the file at a real path.
	AskGroup
)

// MaxPart is the most text that an Ask or an Answer carries.
const MaxPart = MaxToSupervisor - 4<<10

// NewAsk returns an Ask message, with a file's name in Hint.
func NewAsk(question Question, name, text string) *Message {
	return &Message{Kind: Ask, Number: int64(question), Hint: name, Text: text}
}

// Question returns what an Ask wants.
func (m *Message) Question() Question { return Question(m.Number) }

// AnswerKind says what the Text of an Answer holds.
type AnswerKind int64

// The kinds of Answer.
const (
	// AnswerDone has the result, or the end of it.
	AnswerDone AnswerKind = iota
	// AnswerPart has the next part of the result. More follows unasked.
	AnswerPart
	// AnswerAbsent means that there is no such file.
	AnswerAbsent
	// AnswerLocked means that another process has the workspace's lock.
	AnswerLocked
	// AnswerFailed has the cause.
	AnswerFailed
)

// NewAnswer returns an Answer message.
func NewAnswer(kind AnswerKind, text string) *Message {
	return &Message{Kind: Answer, Number: int64(kind), Text: text}
}

// AnswerKind returns what an Answer holds.
func (m *Message) AnswerKind() AnswerKind { return AnswerKind(m.Number) }
