"""Ways to run Open MPI on Portals, as MCA parameters. None leaves ranks another way to reach each other."""

MTL = {"pml": "cm", "mtl": "portals4", "osc": "portals4", "btl": "self"}

STACKS = {
    "mtl": {**MTL, "coll": "^portals4"},
    # coll/portals4 reads a status that it never set, so malloc is made to return zeros.
    "mtl+coll": {**MTL, "mca_base_env_list": "MALLOC_PERTURB_=255"},
    "btl": {
        "pml": "ob1",
        "btl": "self,portals4",
        "osc": "pt2pt",
        "mtl": "^portals4",
        "coll": "^portals4",
        # It has no flow control, so it is given room for the flood.
        "btl_portals4_eq_recv_size": 262144,
        "btl_portals4_recv_md_num": 64,
        "btl_portals4_eager_frag_limit": 1024,
        "btl_portals4_max_pending_ops": 512,
    },
}
