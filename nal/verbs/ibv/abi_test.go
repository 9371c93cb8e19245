package ibv

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"reflect"
	"strings"
	"testing"
)

const headers = "#include <stddef.h>\n#include <infiniband/verbs.h>\n#include <rdma/rdma_cma.h>\n"

var structures = map[string]any{
	"ibv_device": device{}, "ibv_context": context{}, "ibv_comp_channel": compChannel{}, "ibv_mr": memoryRegion{},
	"ibv_qp": queuePair{}, "rdma_event_channel": eventChannel{}, "rdma_cm_id": cmID{}, "rdma_cm_event": cmEvent{},
	"ibv_sge": SGE{}, "ibv_send_wr": SendWR{}, "ibv_recv_wr": RecvWR{}, "ibv_wc": Completion{},
	"ibv_srq_attr": SRQAttr{}, "ibv_srq_init_attr": SRQInitAttr{}, "ibv_qp_init_attr": QPInitAttr{},
	"ibv_ah_attr": AHAttr{}, "ibv_qp_attr": QPAttr{}, "ibv_async_event": AsyncEvent{}, "rdma_conn_param": ConnParam{},
}

func compile(source string) ([]byte, error) {
	cc := exec.Command("cc", "-fsyntax-only", "-xc", "-")
	cc.Stdin = strings.NewReader(source)
	return cc.CombinedOutput()
}

func TestTheDeclarationsMatchTheHeaders(t *testing.T) {
	if out, err := compile(headers); err != nil {
		t.Skipf("needs cc, libibverbs-dev and librdmacm-dev: %v: %s", err, out)
	}
	source := headers
	claim := func(format string, args ...any) {
		source += fmt.Sprintf("_Static_assert(%[1]s, %[1]q);\n", fmt.Sprintf(format, args...))
	}
	for name, value := range structures {
		s := reflect.TypeOf(value)
		if token.IsExported(s.Name()) {
			claim("sizeof(struct %s) == %d", name, s.Size())
		}
		for f := range s.Fields() {
			members := strings.Fields(f.Tag.Get("c"))
			if len(members) == 0 && f.Name != "_" {
				t.Errorf("%s.%s names no member", s.Name(), f.Name)
			}
			for _, member := range members {
				claim("offsetof(struct %s, %s) == %d", name, member, f.Offset)
				claim("sizeof(((struct %s *)0)->%s) == %d", name, member, f.Type.Size())
			}
		}
	}
	file, err := parser.ParseFile(token.NewFileSet(), "abi.go", nil, parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	declared := 0
	for node := range ast.Preorder(file) {
		switch spec := node.(type) {
		case *ast.TypeSpec:
			declared++
		case *ast.ValueSpec:
			claim("%s == %s", strings.TrimSpace(spec.Comment.Text()), spec.Values[0].(*ast.BasicLit).Value)
		}
	}
	if declared != len(structures) {
		t.Errorf("%d structures are declared, and %d checked", declared, len(structures))
	}
	for _, library := range libraries {
		for _, name := range library.names {
			claim("sizeof(&%s)", name)
		}
	}
	if out, err := compile(source); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}
