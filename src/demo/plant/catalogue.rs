//! The plant's seed data, made up from a random seed.

use std::path::Path;

use anyhow::Result;
use fastrand::Rng;

use super::production::lot;
use crate::domain::protocol::Date;
use crate::support::words::localized;

/// Those that are bought.
pub const MATERIALS: usize = 320;

/// Each with the assembly that is made for it. The plant takes its names in the reader's language.
const PRODUCTS: [(&str, &str); 4] = [
    ("E-bike drive / 助力车驱动", "Drive unit / 驱动单元"),
    ("Home battery / 家用储能电池", "Cell pack / 电芯模组"),
    ("Robot arm / 机械臂", "Joint module / 关节模组"),
    ("Wall charger / 壁挂充电桩", "Power board / 电源板"),
];

const PARTS: [(&str, [&str; 4]); 16] = [
    ("Battery cell / 电芯", ["18650", "21700", "26650", "4680"]),
    ("Power module / 电源模块", ["12 V", "24 V", "48 V", "400 V"]),
    ("Connector / 连接器", ["M8", "M12", "USB-C", "RJ45"]),
    ("Ball bearing / 滚珠轴承", ["608", "6001", "6204", "6305"]),
    ("Hex bolt / 六角螺栓", ["M4×12", "M6×20", "M8×30", "M10×40"]),
    ("Servo motor / 伺服电机", ["100 W", "200 W", "400 W", "750 W"]),
    ("Heat sink / 散热片", ["40 mm", "60 mm", "80 mm", "120 mm"]),
    ("O-ring / 密封圈", ["8 mm", "12 mm", "20 mm", "32 mm"]),
    ("Cable harness / 线束", ["0.5 m", "1 m", "2 m", "5 m"]),
    ("Relay / 继电器", ["5 A", "10 A", "16 A", "30 A"]),
    ("Timing belt / 同步带", ["GT2", "GT3", "HTD5", "T10"]),
    ("Capacitor / 贴片电容", ["0402", "0603", "0805", "1206"]),
    ("Housing / 铝合金外壳", ["S", "M", "L", "XL"]),
    ("Heat sensor / 温度传感器", ["NTC", "PT100", "PT1000", "K"]),
    ("Steel washer / 不锈钢垫片", ["M4", "M6", "M8", "M10"]),
    ("Display / 液晶显示屏", ["2.4 in / 2.4寸", "4.3 in / 4.3寸", "7 in / 7寸", "10 in / 10寸"]),
];

/// Name, and whether it can expedite.
const SUPPLIERS: [(&str, bool); 8] = [
    ("Northfield Parts / 北原元件", false),
    ("Rapid Power / 迅达电源", true),
    ("Harbour Fasteners / 海港紧固件", false),
    ("Eastgate Precision / 华东精密制造", true),
    ("Alder Motion / 安德传动", false),
    ("Southhill Circuits / 南山电子", false),
    ("Kestrel Logistics / 飞隼物流", true),
    ("Riverside Hardware / 长江五金", false),
];

pub fn sku(place: usize) -> String {
    format!("MAT-{}", 101 + place)
}

pub fn write(workspace: &Path, today: Date, random: &mut Rng) -> Result<()> {
    let table = |name: &str, header: &str| -> Result<_> {
        let mut file = csv::Writer::from_path(workspace.join(format!("assets/data/{name}.csv")))?;
        file.write_record(header.split(','))?;
        Ok(file)
    };
    let mut suppliers = table("suppliers", "supplier_id,name,capability")?;
    let mut materials = table(
        "materials",
        "sku,name,current_stock,safety_stock,supplier_id,bound_skill_id,pack_size,on_order,\
         max_stock,unit_price,daily_use,lead_time_days",
    )?;
    let mut substitutes =
        table("substitutes", "sku,substitute_sku,compat_score,cost_delta_pct,lead_time_hours")?;
    let mut fallbacks = table("material_skills", "sku,skill_id,priority")?;
    let supplier_id = |place: usize| format!("SUP-{}", place + 1);

    for (place, (name, expedites)) in SUPPLIERS.into_iter().enumerate() {
        suppliers.write_record([
            supplier_id(place).as_str(),
            localized(name),
            if expedites { "expedite" } else { "normal" },
        ])?;
    }
    for place in 0..MATERIALS {
        let (part, sizes) = PARTS[place % PARTS.len()];
        let size = sizes[place / PARTS.len() % sizes.len()];
        let name = format!("{} {}", localized(part), localized(size));
        let safety = 20 * random.u32(2..11);
        let most = random.u32(4..7);
        let percent =
            if random.u8(..100) < 7 { random.u32(8..95) } else { random.u32(102..100 * most) };
        let supplier = random.usize(..SUPPLIERS.len());
        let order = if supplier.is_multiple_of(2) {
            "consolidated_replenish"
        } else {
            "standard_replenish"
        };
        let skill = match random.u8(..10) {
            0..2 => "substitute_swap",
            _ if SUPPLIERS[supplier].1 => "supplier_expedite",
            _ => order,
        };
        let (daily_use, lead_time) = (safety / random.u32(4..13), random.u32(3..11));
        // Most parts will stay above their safety stock until an order could come.
        let in_hand = if percent < 100 { 0 } else { daily_use * lead_time };
        let stock = (safety * percent / 100 + in_hand).to_string();
        let pack = [10, 20, 50][random.usize(..3)].to_string();
        materials.write_record([
            &sku(place),
            &name,
            &stock,
            &safety.to_string(),
            &supplier_id(supplier),
            skill,
            &pack,
            "0",
            &(safety * most).to_string(),
            &format!("{}.{:02}", random.u8(..9), 5 * random.u8(1..20)),
            &daily_use.to_string(),
            &lead_time.to_string(),
        ])?;
        if skill != order {
            fallbacks.write_record([&sku(place), order, "1"])?;
        }
        // The same part in the same size comes round again, from another supplier.
        for round in (1..=2).filter(|_| skill == "substitute_swap") {
            let other = sku((place + round * PARTS.len() * sizes.len()) % MATERIALS);
            let (fit, cost, hours) =
                (format!("0.{}", random.u8(80..100)), random.u8(..12), random.u8(1..24));
            substitutes.write_record([
                sku(place),
                other,
                fit,
                cost.to_string(),
                hours.to_string(),
            ])?;
        }
    }
    let mut bom = table("bom", "sku,component_sku,quantity")?;
    let mut jobs = table("jobs", "number,sku,qty,due")?;
    for (place, (product, assembly)) in PRODUCTS.into_iter().enumerate() {
        let [top, inner] = ["PRD", "ASM"].map(|kind| format!("{kind}-{}", place + 1));
        bom.write_record([&top, &inner, "1"])?;
        for (round, (made, name)) in [(&top, product), (&inner, assembly)].into_iter().enumerate() {
            let name = localized(name);
            materials.write_record([made, name, "0", "0", "", "", "", "0", "", "", "0", "0"])?;
            // Neighbouring products share a part.
            for part in 3 * place..3 * place + 4 {
                bom.write_record([made, &sku(part + 20 * round), &random.u8(1..4).to_string()])?;
            }
        }
        for round in 0..2 {
            let due = Date(today.0 + 9 + 3 * place as i32 + 12 * round);
            let number = format!("MO-{}", 1001 + 2 * place as i32 + round);
            jobs.write_record([number, top.clone(), lot(random).to_string(), due.to_string()])?;
        }
    }
    for mut file in [suppliers, materials, substitutes, fallbacks, bom, jobs] {
        file.flush()?;
    }
    Ok(())
}

#[tokio::test]
async fn the_names_are_in_the_readers_language() {
    use crate::support::words::Language;

    for language in [Language::English, Language::Chinese] {
        let root = tempfile::tempdir().unwrap();
        let data = root.path().join("assets/data");
        std::fs::create_dir_all(&data).unwrap();
        let written = async { write(root.path(), Date(0), &mut Rng::with_seed(1)) };
        language.during(written).await.unwrap();
        for table in ["materials.csv", "suppliers.csv"] {
            for row in std::fs::read_to_string(data.join(table)).unwrap().lines().skip(1) {
                let is_chinese = row.contains(|letter| matches!(letter, '\u{4e00}'..='\u{9fff}'));
                assert_eq!(is_chinese, language == Language::Chinese, "{row}");
            }
        }
    }
}
