# The toy scenario with two stages of a Swin transformer, in place of the ResNet.
_base_ = "../toy/scenario.py"

backbone = dict(
    _delete_=True,
    type="SwinTransformer",
    embed_dims=16,
    depths=(2, 2),
    num_heads=(1, 2),
    strides=(4, 2),
    window_size=4,
    mlp_ratio=2,
    out_indices=(1,),
    drop_path_rate=0.0,
)
model = dict(network=dict(detector=dict(backbone=backbone)))
