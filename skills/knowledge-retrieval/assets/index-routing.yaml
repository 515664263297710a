# Each index is a folder of assets/knowledge.
default_indexes: [procedures]
keyword_routing:
  - name: suppliers
    keywords: [suppl, sup-, vendor, expedit, rush, deliver, lead time, escalat, 供应商, 加急, 交期]
    add_indexes: [suppliers]
  - name: quality
    keywords: [substitut, swap, compatib, quality, inspect, defect, 替代, 质量, 检验]
    add_indexes: [quality]
