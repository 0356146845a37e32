"""The Triton kernels, compiled for cards that need not be here."""

import pytest

pytest.importorskip("triton")


def test_the_kernels_compile_for_each_architecture_within_its_shared_memory_and_use_int8_tensor_cores(python, tmp_path):
    code = """
    import re, triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from crossbar_sim.kernels import gpu
    from crossbar_sim.models.gpu import blocks

    SHARED_KB = {80: 163, 86: 99, 90: 227}  # for one block. sm_89 has as much as sm_86

    def build(kernel, kinds, constants, capability, warps=4):
        kinds = {name: "constexpr" if name in constants else kinds.get(name, "i32") for name in kernel.arg_names}
        aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(kinds.values()) if kind[0] == "*"}
        options = {"num_warps": warps, "enable_fp_fusion": False}
        built = triton.compile(ASTSource(kernel, kinds, constants, aligned), GPUTarget("cuda", capability, 32), options)
        assert built.asm["cubin"] and built.metadata.shared <= SHARED_KB[capability] * 1024
        return built.asm["ptx"]

    errors = ["cancelling", "output_sigmas", "adc_offsets", "inl"]
    tables = ["sigmas", "scales", "code_weights", "sum_weights", "gains", "offsets"]
    floats = dict.fromkeys([*errors, *tables, "out"], "*fp32")
    plain = dict.fromkeys([*errors, "places", "variances", "sigmas", "curve", "row_weights", "sum_weights"])
    in_float = dict.fromkeys(["low", "variances", "sigmas", "cancelling"])
    common = floats | {"patches": "*i64", "places": "*i64", "order": "*i64", "seed": "i64", "reads": "i64"}
    common |= {"top": "fp32", "entries_per_code": "fp32", "row_weights": "*i16", "curve": "*fp32"}
    integer = common | {"codes": "*i8", "high": "*i8", "low": "*i8", "variances": "*fp16"}
    for capability in SHARED_KB:
        kinds = {"x": "*fp32", "codes": "*i8", "excess": "*fp32", "scales": "*fp32", "shifts": "*fp32", "top": "fp32"}
        build(gpu.convert, kinds, {"BLOCK": 2048}, capability)
        for kinds, samples, fixed in (
            (integer, 8192, plain),
            (integer, 8192, {"curve": None}),
            (integer | {"codes": "*i16"}, 1, {"BITS": 8, "curve": None}),
            (common | {"codes": "*fp32", "high": "*fp32"}, 1, in_float),
        ):
            shape = blocks(samples, 4096, 128, "low" in fixed)
            warps = shape.pop("num_warps")
            constants = {"TILE": 128, "BITS": 0, "RUN": 16} | shape | fixed
            ptx = build(gpu.read, kinds, constants, capability, warps)
            print(bool(re.search(r"mma.*s32\\.s8\\.s8", ptx)))
    """
    printed = python(code, TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path))
    assert printed.split() == ["True", "True", "True", "False"] * 3
