package outbound

import (
	"net"
	"strings"
	"testing"
)

func FuzzParseProxy(f *testing.F) {
	for _, seed := range [][2]string{{"http://u:", "@h:1"}, {"u:", "@[::1]"}, {"http://u:1#", "@h"}, {"socks5h://u:%zz", "@h/"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		proxy, err := parseProxy(before + "hunter2" + after)
		if err != nil {
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error quotes the setting: %v", err)
			}
			return
		}
		if _, port, _ := net.SplitHostPort(proxy.Host); port == "" && !strings.ContainsAny(proxy.Hostname(), "[]") {
			t.Errorf("%q has no port", proxy.Host)
		}
	})
}
