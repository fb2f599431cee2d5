"""Networks and losses. Importing this package makes mmdet's models importable without a compiled mmcv."""

from utopia.models.mmcv_ops import provide_mmcv_ops

provide_mmcv_ops()
