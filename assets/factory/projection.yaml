projection:
  object_type: material
  on_hand: material.current_stock
  floor: material.safety_stock
  lead_time: material.lead_time_days ?? 0
  daily_use: material.daily_use ?? 0
  horizon: 45d
  supply: [{rows: purchases, qty: '#.qty', date: '#.due', name: '#.number'}]
  demand: [{rows: jobs, qty: '#.qty', date: '#.due'}]
  components: {rows: made_of, per: '#._link.quantity'}
