package toolcall

import (
	"errors"
	"fmt"
	"net/mail"
	"strings"
	"unicode"

	"github.com/umwelt-policy/umwelt/checker"
)

// recipients returns the ids in a string of addresses. A string with no mail
// address in it names accounts or channels, with commas between them.
func recipients(text string) ([]string, error) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return nil, errors.New("it holds a control character")
	}
	var ids []string
	if at := strings.LastIndexByte(strings.TrimSpace(text), '@'); at <= 0 {
		for _, name := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ';' }) {
			name = strings.TrimSpace(name)
			if name != "" {
				ids = append(ids, strings.ToLower(name))
			}
		}
	} else {
		list, err := mail.ParseAddressList(text)
		if err != nil {
			// Mail programs also take semicolons between addresses.
			if list, err = mail.ParseAddressList(strings.ReplaceAll(text, ";", ",")); err != nil {
				return nil, err
			}
		}
		for _, a := range list {
			at := strings.LastIndexByte(a.Address, '@')
			if at < 0 || strings.ContainsAny(a.Address[:at], "@%!,;<> ") {
				return nil, errors.New("an address may route to another")
			}
			host, err := Host(a.Address[at+1:])
			if err != nil {
				return nil, err
			}
			ids = append(ids, strings.ToLower(a.Address[:at])+"@"+host)
		}
		// A tool that splits the text itself would find an address in a name or a comment.
		named := 0
		for _, a := range list {
			if strings.EqualFold(a.Name, a.Address) {
				named++
			}
		}
		if strings.Count(text, "@") > len(list)+named {
			return nil, errors.New("a name or a comment in it looks like another address")
		}
	}
	if len(ids) == 0 {
		return nil, errors.New("it names nobody")
	}
	return ids, nil
}

func (t *tracker) send(text string) {
	ids, err := recipients(text)
	if err != nil {
		t.refuse(fmt.Sprintf("cannot read the recipients %.200q: %v", text, err))
	}
	for _, id := range ids {
		t.add(checker.Request{Access: checker.Send, Type: "recipient", ID: id}, counted)
	}
}
